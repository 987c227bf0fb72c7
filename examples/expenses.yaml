# yaml-language-server: $schema=../docs/workflow.schema.json
# An expense claim, as a document. Its two handlers are in expense_rules.py, beside this file.
# Try it: stagework run examples/expenses.yaml
name: expenses
title: Expense claim

# No field names the employee, since an input could name anyone. It is $starter, whoever starts the claim.
fields:
  - {name: amount, type: decimal, input: true, required: true, validation: {min: 0}}
  - {name: purpose, type: text, input: true}
  - {name: needs_review, type: boolean}
  - {name: reason, type: text}
  - {name: payment, type: string}

# Offered in every stage that is not terminal.
actions:
  - {name: withdraw, to: withdrawn, by: $starter}

stages:
  - name: checking # automatic
    run: expense_rules:check_policy
    onSuccess:
      - {to: review, when: $fields.needs_review}
      - {to: cooling-off, when: $fields.needs_review == false}
    onError: review

  - name: review # manual
    roles: [manager]
    actions:
      - {name: approve, to: cooling-off, exclude: $starter, undoable: 1h}
      - {name: reject, to: rejected, accept: [reason]}
    timers:
      - {name: expire, after: 14d, to: rejected}

  - name: cooling-off # wait
    timers:
      - {name: payday, after: 1d, to: paying}

  - name: paying # automatic
    run: expense_rules:pay
    retry: {attempts: 5, delay: 1m}
    onSuccess: paid

  - name: paid # terminal, like the next two
  - name: rejected
  - name: withdrawn
