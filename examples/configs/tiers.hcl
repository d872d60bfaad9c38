# Three tiers on two local disks. examples/claims has claims for them.

backend "hostpath" "ssd" {
  root = "/var/lib/chandler/ssd"
}

backend "hostpath" "hdd" {
  root = "/var/lib/chandler/hdd"
}

# Fast while there is room, with three days to undo a deletion.
class "gold" {
  keep_deleted_for = "72h"
  max_size         = "500Gi"
  use "ssd" { mode = "0770" }
  use "hdd" { mode = "0770" }
}

# Never deleted by chandler.
class "silver" {
  reclaim = "retain"
  use "hdd" {}
}

# Emptied and used again.
class "bronze" {
  default = true
  reclaim = "recycle"
  use "hdd" {}
}
