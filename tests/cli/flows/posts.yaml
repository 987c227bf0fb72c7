name: posts
fields:
  - {name: title, type: string, input: true}
  - {name: rating, type: integer}
stages:
  - name: draft
    activities:
      - name: write
        actions:
          - {name: submit, status: done}
      - name: publicise
        actions:
          - name: announce
            status: done
            effects:
              - name: tweet
                outputs: [{name: views, type: integer}]
    transitions:
      - {to: live}
  - name: live
    actions:
      - {name: rate, accept: [rating], to: archived}
  - name: archived
