---
argument_specs:
  main:
    short_description: BIND, serving the lab's zones and resolving for its networks
    options:
      dns_zones:
        description: The zones to serve, by default those that baobab generated. All others are removed.
        type: list
        elements: dict
        options:
          name:
            description: The zone's name.
            type: str
            required: true
          file:
            description: A complete zone file on the controller.
            type: str
            required: true
      dns_forwarders:
        description: Addresses of the resolvers to ask about other names. With none, BIND starts at the root servers.
        type: list
        elements: str
      dns_recursion_networks:
        description: Networks that may use recursion, beside the lab's own.
        type: list
        elements: str
      dns_dnssec_validation:
        description: Whether answers from outside the lab's zones are validated.
        type: bool
