site_name: geoppd
site_description: Find and count small objects in drone and satellite orthophotos
site_dir: dist/site
# Pages are plain files, so that the built site opens from disk.
use_directory_urls: false
strict: true
hooks: [docs/site_pages.py]
watch: [geoppd, README.md, CONTRIBUTING.md, CHANGELOG.md]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: mkdocs
  highlightjs: false  # It would be fetched from another site.

markdown_extensions:
  - pymdownx.highlight: {noclasses: true}
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_section_style: list
            # Signatures and docstrings are read from the running functions, as help() reads them.
            force_inspection: true
            extensions: [docs/site_pages.py]
            separate_signature: true
            show_root_heading: true
            show_root_full_path: false
            show_source: false

# Paths are from the root of the repository.
nav:
  - Home: README.md
  - Start here:
      - The field workflow: docs/workflow.md
      - docs/review.md
      - docs/qgis.md
      - docs/settings.md
      - Notebooks: notebooks/README.md
      - Sample data: sample_data/README.md
  - Files:
      - docs/inputs.md
      - docs/outputs.md
      - docs/labels.md
  - Better counts:
      - docs/models.md
      - docs/audit.md
      - docs/report.md
  - Surveys:
      - docs/zones.md
      - docs/batch.md
      - docs/tracking.md
      - docs/export.md
      - docs/cluster.md
      - docs/select.md
  - Reference:
      - docs/cli.md
      - docs/api.md
      - docs/reference.md
      - docs/accuracy.md
      - docs/speed.md
      - docs/limits.md
      - CHANGELOG.md
  - Inside:
      - docs/method.md
      - docs/bundled-network.md
      - docs/solvers.md
      - docs/methods/review.md
      - docs/methods/teaching.md
      - docs/methods/audit.md
      - docs/methods/tracking.md
      - docs/methods/select.md
      - docs/methods/reading.md
      - docs/methods/writing.md
      - CONTRIBUTING.md
      - docs/architecture.md
