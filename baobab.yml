---
# yaml-language-server: $schema=baobab.schema.json
# Defaults for every environment. environments/ENV/environment.yml overrides them.
ssh:
  user: ansible
  key: ~/.ssh/id_ed25519

vars:
  domain: lab.example

# What must be true of each host of a group; see docs/health.md.
health:
  web:
    - { http: "http://localhost/" }
    - { tcp: 80 }

ansible:
  accelerate: true
