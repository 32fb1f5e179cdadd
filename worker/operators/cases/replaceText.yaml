name: each match of a text, which is no pattern
inputs:
  rows: |
    sym:symbol,note:string
    A.B.C,12-34 5-6
    ,none.
nodes: [{name: swap, replaceText: {find: ., with: $1}}]
output: |
  sym:symbol,note:string
  A$1B$1C,12-34 5-6
  ,none$1
---
name: each match of a pattern, with its groups
nodes: [{name: swap, replaceText: {columns: [note], pattern: '(\d+)-(\d+)', with: '${2}x${1}'}}]
output: |
  sym:symbol,note:string
  A.B.C,34x12 6x5
  ,none.
---
name: a wrong pattern
nodes: [{name: swap, replaceText: {pattern: (, with: x}}]
error: "node `swap`: is not a regular expression: unclosed group"
---
name: both ways at once
nodes: [{name: swap, replaceText: {find: a, pattern: a, with: x}}]
error: needs either `find` or `pattern`
