/* The offgrad command: reads its arguments, and runs a subcommand. */
#include <getopt.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "cli/stan.h"
#include "core/error.h"
#include "core/memory.h"
#include "offgrad/context.h"

enum { EXIT_DONE = 0, EXIT_FAILED = 1, EXIT_USAGE = 2 };

static const char help[] =
    "Usage: offgrad stan [OPTION]... MODEL.stan\n"
    "       offgrad info\n"
    "       offgrad --version | --help\n"
    "\n"
    "stan  writes the header that CmdStan needs for a model. If the model declares none of\n"
    "      offgrad's functions yet, it prints the declarations to paste.\n"
    "        -o, --output FILE         the header; by default MODEL_offgrad.hpp\n"
    "        -I, --include-paths DIRS  where else to look for #include, separated by commas\n"
    "            --stanc PROGRAM       the stanc that will compile the model; by default, that of\n"
    "                                  $CMDSTAN, ~/.cmdstan, the conda environment, or PATH\n"
    "info  says which back ends and devices work, and why the others do not. It fails if the one\n"
    "      that OFFGRAD_BACKEND chooses cannot run.\n";

static int misuse(const char *problem, const char *argument) {
  fprintf(stderr, "offgrad: %s%s\nTry `offgrad --help`.\n", problem, argument);
  return EXIT_USAGE;
}

static int print_help(void) {
  fputs(help, stdout);
  return EXIT_DONE;
}

static int report(ofg_status status) {
  if (status == OFG_OK) return EXIT_DONE;
  fflush(stdout);
  fprintf(stderr, "offgrad: %s\n", ofg_last_error());
  return EXIT_FAILED;
}

static int info(void) {
  char description[8192] = "";
  ofg_context *context = NULL;
  ofg_status status = ofg_context_create(&context);
  if (status == OFG_OK) status = ofg_context_describe(context, description, sizeof description);
  fputs(description, stdout);
  int code = report(status);
  ofg_context_destroy(context);
  return code;
}

/* `include_paths` has room for a path per character of the arguments. */
static int stan_with(int count, char **arguments, const char **include_paths) {
  static const struct option names[] = {{"output", required_argument, NULL, 'o'},
                                        {"include-paths", required_argument, NULL, 'I'},
                                        {"stanc", required_argument, NULL, 's'},
                                        {"help", no_argument, NULL, 'h'},
                                        {0}};
  stan_options options = {.include_paths = include_paths};
  for (int option; (option = getopt_long(count, arguments, ":o:I:h", names, NULL)) != -1;) {
    char *rest = optarg;
    switch (option) {
    case 'o':
      options.output = optarg;
      break;
    case 'I':
      for (char *path; (path = strsep(&rest, ","));)
        if (*path) *include_paths++ = path;
      break;
    case 's':
      options.stanc = optarg;
      break;
    case 'h':
      return print_help();
    default:
      return misuse(option == ':' ? "a value must follow " : "unknown option ",
                    arguments[optind - 1]);
    }
  }
  if (optind + 1 != count) return misuse("stan takes one model", "");
  options.model = arguments[optind];
  return report(stan_command(&options));
}

static int stan(int count, char **arguments) {
  size_t characters = 1;
  for (int i = 0; i < count; i++) characters += strlen(arguments[i]);
  const char **include_paths = memory_new(characters, sizeof(const char *));
  int code = include_paths ? stan_with(count, arguments, include_paths) : report(OFG_ERROR_MEMORY);
  memory_free(include_paths);
  return code;
}

static int dispatch(int count, char **arguments) {
  if (count == 0) return misuse("a command is needed", "");
  const char *command = arguments[0];
  if (strcmp(command, "stan") == 0) return stan(count, arguments);
  if (strcmp(command, "--help") == 0 || strcmp(command, "-h") == 0) return print_help();
  bool wants_info = strcmp(command, "info") == 0;
  if (!wants_info && strcmp(command, "--version") != 0) return misuse("unknown command ", command);
  if (count > 1) return misuse("unexpected argument ", arguments[1]);
  if (wants_info) return info();
  printf("offgrad %s\n", ofg_version());
  return EXIT_DONE;
}

int main(int argc, char **argv) {
  int code = dispatch(argc - 1, argv + 1);
  if (fflush(stdout) == 0) return code;
  perror("offgrad: standard output");
  return EXIT_FAILED;
}
