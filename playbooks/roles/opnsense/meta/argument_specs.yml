---
argument_specs:
  main:
    short_description: Set an environment's aliases, filter rules and Unbound forwarding
    description:
      - docs/opnsense.md lists the keys of an alias and of a rule.
      - >-
        The API key is opnsense_api_key and opnsense_api_secret, by default the same names after
        vault_, or else OPNSENSE_API_KEY and OPNSENSE_API_SECRET. They are not options here,
        because a failed validation prints the value.
    options:
      baobab_env: &environment
        description: The environment that owns the entries. The generated inventory sets it.
        type: str
        required: true
      opnsense_address: &address
        description: The firewall's address; by default its ansible_host.
        type: str
      opnsense_port: &port
        description: The port of the web interface.
        type: int
      opnsense_url: &url
        description: https://ADDRESS:PORT, in place of the address and the port.
        type: str
      opnsense_ca_file: &ca_file
        description: A PEM file with the CA of the firewall's certificate; by default the system's.
        type: str
      opnsense_tls_name: &tls_name
        description: The name to expect in the certificate; by default the address.
        type: str
      opnsense_timeout: &timeout
        description: Seconds to wait for each reply.
        type: float
      opnsense_alias_prefix:
        description: What alias names start with; by default the environment's name.
        type: str
      opnsense_aliases:
        description: Aliases of inventory groups, hosts and addresses, or of ports.
        type: list
        elements: dict
      opnsense_rules:
        description: Filter rules, in order.
        type: list
        elements: dict
      opnsense_first_sequence:
        description: The first of the 1000 sequence numbers that the rules may take.
        type: int
      opnsense_controller_addresses:
        description: Addresses and networks that keep access to the API, besides this machine.
        type: list
        elements: str
      opnsense_forward_zones:
        description: The zones that Unbound forwards; by default all of the environment's.
        type: list
        elements: str
      opnsense_forward_servers:
        description: Where it forwards them; by default the environment's DNS servers.
        type: list
        elements: str

  teardown:
    short_description: Remove everything that an environment owns on the firewall
    options:
      baobab_env: *environment
      opnsense_address: *address
      opnsense_port: *port
      opnsense_url: *url
      opnsense_ca_file: *ca_file
      opnsense_tls_name: *tls_name
      opnsense_timeout: *timeout
