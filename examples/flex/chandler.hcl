# A shell script as a backend. Copy loop.sh to the path below.
backend "flex" "script" {
  path    = "/opt/chandler/loop.sh"
  options = { dir = "/var/lib/chandler/flex" }
}

class "scripted" {
  default = true
  use "script" {
    fs_type = "ext4"
  }
}
