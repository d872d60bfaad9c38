# Two classes on two directories. In production, gold might be a NetApp and bronze an NFS export.

backend "hostpath" "fast" {
  root = "${env("DEMO_DIR")}/fast"
}

backend "hostpath" "cheap" {
  root = "${env("DEMO_DIR")}/cheap"
}

class "gold" {
  reclaim = "delete"
  use "fast" { mode = "0770" }
}

class "bronze" {
  default = true
  reclaim = "recycle"
  use "cheap" {}
}
