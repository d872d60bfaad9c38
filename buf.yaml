version: v2
modules:
  - path: proto
lint:
  use: [STANDARD, COMMENTS]
  except: [COMMENT_FIELD]
breaking:
  use: [FILE]
