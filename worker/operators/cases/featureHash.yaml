# The lists are those of scikit-learn's FeatureHasher(4), given each row as a dictionary without its nulls.
name: text adds 1 and a number itself
inputs:
  rows: |
    s:symbol,x:float
    a,2
    b,-1.5
    ,1
    ,
nodes: [{name: hash, featureHash: {columns: [s, x], size: 4, as: hashed}}]
output: |
  s:symbol,x:float,hashed:list(float)
  a,2,0 0 0 3
  b,-1.5,0 0 -1 -1.5
  ,1,0 0 0 1
  ,,0 0 0 0
---
name: a name that is taken
nodes: [{name: hash, featureHash: {columns: [s], size: 4, as: x}}]
error: node `hash` would give two columns named `x`
