site_name: pyg_stc
strict: true
validation:
  omitted_files: warn
  anchors: warn
theme:
  font: false
  features: [navigation.sections, content.code.copy]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}
markdown_extensions: [pymdownx.superfences, tables]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            filters: ["!^_", "!^(prepare|sum_neighbors|weighted_sum|pyg_class)$"]
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
nav:
  - Overview: index.md
  - Classifying:
      - classifying.md
      - no-labels.md
      - links.md
      - explanations.md
      - command-line.md
      - files.md
      - scale.md
      - hypergat.md
      - simplestc.md
      - text-graphs.md
  - Building:
      - own-model.md
      - accelerate.md
      - layers.md
      - hypergraphs.md
      - datasets.md
      - kernels.md
  - Evidence:
      - results.md
      - performance.md
      - papers.md
  - Reference:
      - api/classifiers.md
      - api/recipe.md
      - api/layers.md
      - api/data.md
      - saved-format.md
      - architecture.md
