---
# Shared by every environment.

# The ports that each group opens. A host in several groups gets them all.
# Set this map nowhere else. In a group's or host's own variables, write baseline_add_ports_NAME.
baseline_group_ports:
  dns:
    - { port: 53, proto: udp }
    - { port: 53 }
  web:
    - { port: 80 }

ansible_python_interpreter: /usr/bin/python3
