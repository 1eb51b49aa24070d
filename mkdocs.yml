site_name: powerprior
site_description: Exact power priors for borrowing historical data in a trial
theme:
  name: readthedocs
  highlightjs: false
exclude_docs: |
  /examples/powerprior-negative-binomial/
nav:
  - Getting started: index.md
  - The method: method.md
  - Models: models.md
  - Regression and survival: regression.md
  - Discount rules: discounts.md
  - Treatment effects: effects.md
  - How much was borrowed: borrowing.md
  - Sensitivity: sensitivity.md
  - Designs: design.md
  - Tables, plans and options: files.md
  - Plots: plots.md
  - Reports: report.md
  - JSON: json.md
  - Writing a plugin: plugins.md
  - Writing a numerical model: numerical-models.md
  - More for plugin authors: plugin-tools.md
  - The conformance suite: conformance.md
  - Numerical accuracy: accuracy.md
  - Performance: performance.md
  - Architecture: architecture.md
  - API: api.md
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [core]
          options:
            heading_level: 3
            show_root_heading: true
            show_source: false
            members_order: source
            # attrs writes the signatures, so the parser cannot match a class's arguments.
            docstring_options:
              warn_unknown_params: false
              warn_missing_types: false
              returns_multiple_items: false
            filters: ["!^_"]
