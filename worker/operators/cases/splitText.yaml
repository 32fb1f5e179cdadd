name: into columns, which are null past the last part
inputs:
  rows: |
    pair:symbol,n:long
    EUR::USD::spot,1
    GBP,2
    ,3
nodes: [{name: parts, splitText: {column: pair, separator: "::", into: [pair, quote]}}]
output: |
  pair:string,n:long,quote:string
  EUR,1,USD
  GBP,2,
  ,3,
---
name: into a list
nodes: [{name: parts, splitText: {column: pair, separator: "::"}}]
output: |
  pair:list(string),n:long
  "[""EUR"",""USD"",""spot""]",1
  "[""GBP""]",2
  ,3
---
name: no separator
nodes: [{name: parts, splitText: {column: pair, separator: ""}}]
error: "separator: node `parts`: is empty"
---
name: one name for two parts
nodes: [{name: parts, splitText: {column: pair, separator: ":", into: [a, a]}}]
error: "node `parts`: names `a` twice"
