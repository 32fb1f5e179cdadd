name: may swap two names
inputs:
  quotes: |
    bid:float,ask:float,sym:symbol
    1,,A
nodes: [{name: rename, renameColumns: {columns: {bid: ask, ask: bid, sym: Ticker Name}}}]
output: |
  bid:float,ask:float,Ticker Name:symbol
  ,1,A
---
name: a name that is taken
nodes: [{name: rename, renameColumns: {columns: {bid: ask}}}]
error: node `rename` would give two columns named `ask`
---
name: a wrong column
nodes: [{name: rename, renameColumns: {columns: {bit: low}}}]
error: "node `rename`: the input has no column `bit`"
