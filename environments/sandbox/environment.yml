---
# yaml-language-server: $schema=../../baobab.schema.json
platform:
  kind: sandbox

ssh:
  key: environments/sandbox/ssh_key
  generate: true

dns:
  zone: sandbox.lab.example
  records:
    - { name: wiki, type: CNAME, value: app1 }
    - { name: about, type: TXT, value: A lab in containers }

# A backup goes to a folder of this name before each loss, and doctor and drift report an old one; see docs/backups.md.
# backup:
#   storage: local
#   max_age: 7d
