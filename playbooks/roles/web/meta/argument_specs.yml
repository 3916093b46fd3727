---
argument_specs:
  main:
    short_description: An example service, nginx with one page
    options:
      web_title:
        description: The page's title.
        type: str
      web_message:
        description: The page's text.
        type: str
