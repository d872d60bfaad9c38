# `buf generate` writes internal/pluginv1. Both generators must be on PATH.
version: v2
plugins:
  - local: protoc-gen-go
    out: .
    opt: module=github.com/chandler-storage/chandler
  - local: protoc-gen-go-grpc
    out: .
    opt: module=github.com/chandler-storage/chandler
