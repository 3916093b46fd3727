---
# yaml-language-server: $schema=baobab.schema.json
# Defaults for every environment. environments/ENV/environment.yml overrides them.
ssh:
  user: ansible
  key: ~/.ssh/id_ed25519

vars:
  domain: lab.example

ansible:
  accelerate: true
