#!/bin/sh
# Fails if a file includes one of a higher layer, or of another folder in its own layer.
set -eu
grep -rn '^#include "[a-z]*/' src gpu mpi | awk -F '[:"]' '
  BEGIN {
    count = split("base|runtime|cpu gpu|compiler|dense|gp ode glm|laplace|term|stan|cli", layers, "|")
    for (i = 1; i <= count; i++) for (k = split(layers[i], names, " "); k > 0; k--) layer[names[k]] = i
    layer["mpi"] = layer["runtime"]
  }
  {
    split($1, from, "/")
    split($4, to, "/")
    own = from[1] == "src" ? from[2] : from[1]
    if (to[1] in layer && to[1] != own && layer[to[1]] >= layer[own]) {
      print $1 ":" $2 ": " own " may not include " $4
      failed = 1
    }
  }
  END { exit failed }'
