// The groq-js half of conditions.py: a job on stdin, results and microseconds a call on stdout.
import {readFileSync} from 'node:fs'
import {evaluate, evaluateSync, parse, toJS} from 'groq-js'

const {conditions, params, calls, rounds} = JSON.parse(readFileSync(0, 'utf8'))

async function best(batch) {
  let least = Infinity
  for (let round = 0; round < rounds; round++) {
    const start = performance.now()
    await batch()
    least = Math.min(least, performance.now() - start)
  }
  return (least * 1000) / calls
}

const rows = []
for (const condition of conditions) {
  const tree = parse(condition)
  const row = {}
  row.evaluate = await best(async () => {
    for (let call = 0; call < calls; call++) row.result = await (await evaluate(tree, {params})).get()
  })
  row.evaluateSync = await best(() => {
    for (let call = 0; call < calls; call++) row.result = toJS(evaluateSync(tree, {params}))
  })
  rows.push(row)
}
console.log(JSON.stringify(rows))
