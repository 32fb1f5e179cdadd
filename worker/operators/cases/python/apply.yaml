name: its state and what its hooks save outlast a kill, and it gives a last row at the end
inputs:
  rows: |
    n:long
    1
    2
    4
    8
    16
nodes:
  - name: total
    apply:
      python: |
        count = [0]

        def total(rows, state):
            for n in rows["n"].to_pylist():
                state["sum"] = state.get("sum", 0) + n
                count[0] += 1
                state.setdefault("out", []).append({"total": state["sum"]})
            return state.pop("out")

        @weir.on_checkpoint
        def save():
            return count[0]

        @weir.on_recover
        def load(saved):
            count[0] = saved

        @weir.on_finish
        def finish():
            return {"total": [-count[0]]}
output: |
  total:long
  1
  3
  7
  15
  31
  -5
---
name: is given each whole window, and says what it returns to the SQL after it
nodes:
  - {name: pairs, countWindow: {size: 2}}
  - name: join
    apply:
      returns: [{name: text, type: string}]
      python: |
        def join(rows):
            return {"text": ["+".join(map(str, rows["n"].to_pylist()))]} if len(rows) == 2 else None
  - {name: more, map: {columns: [text || '=' AS text]}}
output: |
  text:string
  1+2=
  4+8=
