name: drops the rows for which it is false or null
inputs:
  trades: |
    sym:symbol,size:long
    A,100
    B,
    C,0
    ,200
nodes: [{name: large, filter: {where: size >= 100}}]
output: |
  sym:symbol,size:long
  A,100
  ,200
---
name: may keep nothing
nodes: [{name: none, filter: {where: "sym IN ('X', 'Y')"}}]
output: sym:symbol,size:long
---
name: a row for which it fails is a bad record
nodes: [{name: small, filter: {where: 100 / size = 1}}]
output: |
  sym:symbol,size:long
  A,100
rejected: [Divide by zero]
---
name: a wrong column
nodes: [{name: large, filter: {where: size > 1 AND sim = 'A'}}]
error: "node `large`: at character 14: the input has no column `sim`"
---
name: no condition
nodes: [{name: large, filter: {where: size + 1}}]
error: "node `large`: `size + 1` must be true or false"
---
name: a constant that is not of its column's type
nodes: [{name: large, filter: {where: size > 'many'}}]
error: "node `large`: "
