name: is given the second input's latest row of each key
inputs:
  a: |
    sym:symbol,size:long
    A,1
    B,2
    C,3
  b: |
    sym:symbol,bid:float
    A,10
    B,20
    A,11
nodes:
  - name: priced
    inputs: [a, b]
    merge:
      by: [sym]
      python: |
        def priced(trades, quotes):
            return trades.join(quotes, "sym").sort_by("size")
output: |
  sym:symbol,size:long,bid:float
  A,1,11
  B,2,20
  C,3,
---
name: gives its last rows although its table's reader comes first
nodes:
  - name: counted
    inputs: [b, a]
    merge:
      python: |
        def count(quotes, trades, state):
            state["pairs"] = state.get("pairs", 0) + len(quotes) * len(trades)

        @weir.on_finish
        def total():
            return [weir.state]
output: |
  pairs:long
  9
