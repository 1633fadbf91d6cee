"""From a graph to steps on a GPU: lazy values, fusion, memory and tuning."""
