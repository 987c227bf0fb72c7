site_name: Stagework
site_description: Business processes that mix code, people and deadlines.
use_directory_urls: false  # so that links also work when the site is opened from disk
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # the default fonts come from another host
  features: [navigation.tabs, navigation.sections, navigation.footer, content.code.copy, search.highlight, toc.integrate]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default, primary: indigo}
    - {media: "(prefers-color-scheme: dark)", scheme: slate, primary: indigo}

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      # GitHub's anchors, so that a link works in both places.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

extra_css: [site.css]
hooks: [tools/site/outside_links.py]

plugins:
  - search:
      separator: '[\s\-.,:=()]+'  # "start" finds engine.start(...)
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [tools/site/engine_calls.py]
            filters: ["!^_"]
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_if_no_docstring: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            line_length: 88

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - How-to guides:
      - Design a process:
          - Set deadlines, reminders and schedules: time.md
          - Run branches in parallel: branches.md
          - Split a stage into activities, effects and children: work-model.md
          - Handle failures: failures.md
          - Undo completed steps with a saga: sagas.md
          - Read the history, and undo a move: history.md
      - Work with people:
          - Decide who may act, and show them their tasks: people.md
          - Build an approval chain, with stand-ins and escalation: approvals.md
          - Send notices: notices.md
          - Add comments and files: comments-and-files.md
          - Find instances and tasks: finding.md
          - Control who sees what: visibility.md
          - Serve several tenants: tenants.md
          - Give tasks to an AI agent: agents.md
          - Use the console: console.md
      - Check a process:
          - Test a workflow: testing.md
          - Enforce and prove a rule: proving.md
      - Connect your application:
          - Keep fields in a data class: data.md
          - Use your own transaction: transactions.md
          - Add Stagework to a Django project: django.md
          - Read and guard your own records: records.md
          - Receive messages from other systems: messages.md
          - React to events and send webhooks: events.md
      - Operate:
          - Run workers, and limit their work: production.md
          - Choose and run a database: databases.md
          - Deploy a change: deploying.md
          - Watch, export and delete: operating.md
          - Report on a process: reports.md
  - Reference:
      - API: api.md
      - Declaring a workflow: declaring.md
      - Conditions: conditions.md
      - YAML and JSON: documents.md
      - Command line: cli.md
      - HTTP API: http.md
      - Reasons: reasons.md
  - Explanation:
      - Concepts and glossary: concepts.md
      - Guarantees: guarantees.md
      - Performance: performance.md
      - Architecture: architecture.md
      - Coming from another engine: comparisons.md
