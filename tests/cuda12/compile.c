/* Compiles a file as the CUDA module would, for each compute capability after its name. */
#include <stdio.h>
#include <stdlib.h>

#include "compiler.h"
#include "offgrad/status.h"

int main(int count, char **arguments) {
  text source = {0};
  if (count < 3 || text_append_file(&source, arguments[1], 1 << 24)) {
    fprintf(stderr, "usage: %s FILE CAPABILITY...\n", arguments[0]);
    return 2;
  }
  for (int i = 2; i < count; i++) {
    int capability = (int)strtol(arguments[i], NULL, 10);
    text cubin = {0};
    if (compiler_check_target(capability) || compiler_run(capability, source.bytes, &cubin)) {
      fprintf(stderr, "%s, sm_%d: %s\n", arguments[1], capability, ofg_last_error());
      return 1;
    }
    text_free(&cubin);
  }
  text_free(&source);
  return 0;
}
