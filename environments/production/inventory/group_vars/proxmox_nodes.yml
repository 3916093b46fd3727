---
# For `baobab ssh` and your own plays. A fresh node has no other account.
ansible_user: root
