name: a group that takes no part is null, and moves no other
inputs:
  rows: |
    code:symbol,n:long
    ab12,1
    7,2
    none,3
    ,4
nodes: [{name: parts, extractText: {column: code, pattern: '([a-z]+)?(\d+)', into: [letters, digits]}}]
output: |
  code:symbol,n:long,letters:string,digits:string
  ab12,1,ab,12
  7,2,,7
  none,3,,
  ,4,,
---
name: the whole match replaces the column
nodes: [{name: parts, extractText: {column: code, pattern: '\d+'}}]
output: |
  code:string,n:long
  12,1
  7,2
  ,3
  ,4
---
name: more names than groups
nodes: [{name: parts, extractText: {column: code, pattern: (a), into: [a, b]}}]
error: "node `parts`: has 2 names, and the pattern has 1 groups"
