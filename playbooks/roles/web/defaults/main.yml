---
web_title: "{{ inventory_hostname }}"
web_message: This page was put here by the web role.
