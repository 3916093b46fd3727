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
