# State is local: terraform.tfstate in this folder, which git ignores. Back it up.
#
# To keep it on an HTTP server, uncomment this block, set the server and OWNER, and give
# TF_HTTP_USERNAME and TF_HTTP_PASSWORD in the environment or under `secrets`. The paths are those
# of Gitea 1.26 or later; Forgejo may have no such endpoint. See docs/state.md.
#
# OWNER must be a private user or organisation. Anyone can read a public one's states.
#
# terraform {
#   backend "http" {
#     address        = "https://git.example/api/packages/OWNER/terraform/state/production"
#     lock_address   = "https://git.example/api/packages/OWNER/terraform/state/production/lock"
#     unlock_address = "https://git.example/api/packages/OWNER/terraform/state/production/lock"
#     lock_method    = "POST"
#     unlock_method  = "DELETE"
#   }
# }
