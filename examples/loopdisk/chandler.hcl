# Block volumes with no storage system. Attaching them needs Linux and root.
backend "loopdisk" "loop" {
  dir = "/var/lib/chandler/loopdisk"
}

class "block" {
  default = true
  use "loop" {
    fs_type = "ext4"
  }
}
