"""The logic of the opnsense_config module.

wanted (variables → entries) and plan (entries → changes) are pure. api is the transport,
firewall names OPNsense's calls, transaction applies or undoes a plan, and run joins them.
"""
