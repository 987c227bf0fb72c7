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
          - Wait for a deadline, and send reminders: time.md
          - Start a workflow on a schedule: schedules.md
          - Run branches in parallel: branches.md
          - Split a stage into activities, effects and children: work-model.md
          - Handle failures: failures.md
          - Undo completed steps with a saga: sagas.md
          - Limit and prioritise work: limits.md
          - Read the history, undo a move and send early: history.md
      - Work with people:
          - Decide who may act: people.md
          - Build an approval chain: approvals.md
          - Set up stand-ins and escalation: stand-ins.md
          - Show people their tasks: inbox.md
          - Send notices: notices.md
          - Add comments and files: comments-and-files.md
          - Find instances and tasks: finding.md
          - Hide a field: hidden-fields.md
          - Serve several tenants: tenants.md
          - Give tasks to an AI agent: agents.md
          - Use the console: console.md
      - Check a process:
          - Test a workflow: testing.md
          - Enforce a rule: rules.md
          - Prove a workflow: proving.md
      - Connect your application:
          - Keep fields in a data class: data.md
          - Use your own transaction: transactions.md
          - Add Stagework to a Django project: django.md
          - Read and guard your own records: records.md
          - Match a message to its instance: matching.md
          - React to events and send webhooks: events.md
          - Run the steps in the caller: inline.md
      - Operate:
          - Run workers in production: production.md
          - Choose and run a database: databases.md
          - Deploy a change: deploying.md
          - Operate from the console: operating.md
          - Report on a process: reports.md
          - Observe the engine: observability.md
          - Prune, erase and export: upkeep.md
  - Reference:
      - API: api.md
      - Python reference: python-reference.md
      - Declaring a workflow: declaring.md
      - Conditions: conditions.md
      - GROQ: groq.md
      - YAML and JSON: documents.md
      - Command line: cli.md
      - HTTP API: http.md
      - Reasons: reasons.md
      - Control-flow patterns: patterns.md
      - Glossary: glossary.md
  - Explanation:
      - Concepts: concepts.md
      - Guarantees: guarantees.md
      - Performance: performance.md
      - Architecture: architecture.md
      - Coming from Sanity Workflows: from-sanity.md
      - Coming from AshWorkflow: from-ash.md
