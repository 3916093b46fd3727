---
# With validation on, BIND calls the root servers as soon as it starts.
dns_dnssec_validation: false
