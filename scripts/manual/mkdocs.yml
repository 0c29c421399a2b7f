# Zensical's settings. `python -m scripts.manual` copies them to build/manual and adds the navigation.
site_name: Controller Kit
docs_dir: pages
site_dir: site
# Links name their HTML files, so the site also works when it is opened from a folder.
use_directory_urls: false
extra_css: [manual.css]

theme:
  # The theme's own fonts would come from Google.
  font: false
  features: [content.code.copy, navigation.footer]

validation:
  invalid_links: true
  invalid_link_anchors: true

# Only what a Git host renders too.
markdown_extensions:
  - tables
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      # Headings get the anchors that GitHub gives them.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            # kit.objects exports a function that is defined in events.
            preload_modules: [events, kit]
            filters: ["!^_", "^__(call|enter|iter|len)__$"]
            members_order: source
            line_length: 88
            separate_signature: true
            show_if_no_docstring: true
            show_labels: false
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            show_symbol_type_heading: true
            signature_crossrefs: true
