import { Autocomplete, type AutocompleteProps } from "@mantine/core";

/** A text field with suggestions. Once it holds one of them it offers them all again, as a list would. */
export function Suggesting({ data, value = "", ...props }: Omit<AutocompleteProps, "data"> & { data: string[] }) {
  const all = [...new Set(data)];
  const offered = all.includes(value) ? all : all.filter((name) => name.toLowerCase().includes(value.toLowerCase()));
  return (
    <Autocomplete
      data={offered}
      value={value}
      filter={({ options }) => options}
      spellCheck={false}
      comboboxProps={{ keepMounted: false, shadow: "md" }}
      {...props}
    />
  );
}
