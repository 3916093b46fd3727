---
argument_specs:
  main:
    short_description: Key-only SSH, sudo, a firewall, security upgrades and the lab's resolvers
    description:
      - >-
        Every list named baseline_add_ports_NAME, baseline_add_trusted_interfaces_NAME or
        baseline_add_authorized_keys_NAME is added to the option of its kind.
    options:
      baseline_user:
        description: The account whose keys and sudo rule are managed. By default, the one that Ansible logs in as.
        type: str
      baseline_authorized_keys:
        description: Public keys to authorize beside baobab_ssh_public_key. All others are removed.
        type: list
        elements: str
      baseline_ports:
        description: Ports to open beside SSH and those of the host's groups.
        type: list
        elements: dict
        options:
          port:
            description: A port, or a range such as 8000-8010.
            type: raw
            required: true
          proto:
            description: The protocol.
            type: str
            choices: [tcp, udp]
            default: tcp
          from:
            description: The addresses or networks that may connect. By default, all.
            type: list
            elements: str
      baseline_group_ports:
        description: A map from a group's name to a list like baseline_ports.
        type: dict
      baseline_trusted_interfaces:
        description: Interfaces from which every port is open, such as docker0. A name may end in *.
        type: list
        elements: str
      baseline_replaces:
        description: >-
          By the name of a list, the groups or hosts whose value of it may be overridden. Any other
          override that loses a port, an interface or a key fails the host.
        type: dict
      baseline_unattended_upgrades:
        description: Whether security upgrades are installed daily.
        type: bool
      baseline_resolvers:
        description: The DNS servers to switch to once one answers. An empty list leaves the host's alone.
        type: list
        elements: str
      baseline_resolver_zones:
        description: >-
          The zones, beside baseline_search_domain, that systemd-resolved asks of baseline_resolvers alone.
          "." means every name. By default the environment's zone and all reverse zones, or "." for resolvers
          that are not the lab's.
        type: list
        elements: str
      baseline_search_domain:
        description: The zone that completes short names, and that a resolver must answer for.
        type: str
