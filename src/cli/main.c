/* The offgrad command: reads its arguments, and runs a subcommand. */
#include <getopt.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/memory.h"
#include "cli/build.h"
#include "cli/check.h"
#include "cli/install.h"
#include "cli/make.h"
#include "cli/stan.h"
#include "offgrad/context.h"

enum { EXIT_DONE = 0, EXIT_FAILED = 1, EXIT_USAGE = 2, EXIT_DISAGREES = 3, EXIT_UNCLEAR = 4 };
enum { MOST_ELEMENTS = 1000000 };

static const char help[] =
    "Usage: offgrad build [OPTION]... MODEL.stan [-- MAKE_ARGUMENT...]\n"
    "       offgrad explain [OPTION]... MODEL.stan [-- MAKE_ARGUMENT...]\n"
    "       offgrad stan [OPTION]... MODEL.stan\n"
    "       offgrad check [OPTION]... MODEL.stan | EXECUTABLE\n"
    "       offgrad info | install-cmdstan\n"
    "       offgrad --version | --help\n"
    "\n"
    "build makes a threaded CmdStan executable of a program, and moves what it can of the log\n"
    "      density into offgrad. What follows -- goes to CmdStan's make.\n"
    "        -o, --output FILE         the executable; by default MODEL\n"
    "        -I, --include-paths DIRS  where else to look for #include, separated by commas\n"
    "            --user-header FILE    C++ of your own, for functions that have no body\n"
    "            --library             make MODEL_model.so with BridgeStan, as nutpie takes it\n"
    "            --if-changed          compile only if an input differs from the last such "
    "build's\n"
    "explain lists the statements that build moves, and says why each other one stays in Stan.\n"
    "        -d, --data FILE           also say where they run with this data. It asks MODEL, or\n"
    "                                  builds a temporary executable if that is out of date\n"
    "        -p, --parameters FILE     initial values for that, if random ones will not do\n"
    "        -I, --user-header         as above\n"
    "stan  writes the header that CmdStan needs for a model. If the model declares none of\n"
    "      offgrad's functions yet, it prints the declarations to paste.\n"
    "        -o, --output FILE         the header; by default MODEL_offgrad.hpp\n"
    "        -I, --include-paths DIRS  as above\n"
    "            --stanc PROGRAM       the stanc that will compile the model; by default, that of\n"
    "                                  $CMDSTAN, ~/.cmdstan, the conda environment, or PATH\n"
    "check compares a model's gradient with finite differences, and the GPU with the CPU, and\n"
    "      times both. Its exit status is 3 if they disagree, and 4 if it cannot tell.\n"
    "        -d, --data FILE           the model's data, as CmdStan reads it\n"
    "        -p, --parameters FILE     a value for each parameter; by default, random ones\n"
    "        -I, --include-paths DIRS  as above\n"
    "            --tolerance NUMBER    the largest error that agrees; by default 0.001\n"
    "            --elements COUNT      how many to difference one by one; by default 20\n"
    "info  says which back ends and devices work, and why the others do not. It fails if the one\n"
    "      that OFFGRAD_BACKEND chooses cannot run.\n"
    "install-cmdstan installs CmdStan in the cache directory if there is none, and prints its "
    "path.\n";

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

static void describe_cmdstan(void) {
  runner run;
  workshop shop = {&run};
  if (find_cmdstan("makefile", R_OK, shop.home) != OFG_OK) {
    printf("CmdStan: %s\n", ofg_last_error());
  } else if (!*shop.home) {
    puts("CmdStan: none; for Stan models, run `offgrad install-cmdstan`");
  } else {
    printf("CmdStan: %s\n", shop.home);
    if (runner_open(&run) != OFG_OK || workshop_check_tools(&shop, NULL) != OFG_OK)
      printf("CmdStan: %s\n", ofg_last_error());
    runner_close(&run);
  }
}

static int info(void) {
  char description[8192] = "";
  ofg_context *context = NULL;
  ofg_status status = ofg_context_create(&context);
  if (status == OFG_OK) status = ofg_context_describe(context, description, sizeof description);
  fputs(description, stdout);
  int code = report(status);
  describe_cmdstan();
  ofg_context_destroy(context);
  return code;
}

/* What any subcommand may be given. The lists end with NULL. */
typedef struct command_line {
  const char *command;
  const char *model;
  const char *output;
  const char *user_header;
  const char *stanc;
  const char *data;
  const char *parameters;
  const char **include_paths;
  const char *const *make_arguments;
  double tolerance;
  int elements;
  bool is_library;
  bool only_if_changed;
} command_line;

static int build(const command_line *line) {
  const build_options options = {line->model,          line->output,     line->user_header,
                                 line->data,           line->parameters, line->include_paths,
                                 line->make_arguments, line->is_library, line->only_if_changed};
  return report((strcmp(line->command, "build") == 0 ? build_command : explain_command)(&options));
}

static int stan(const command_line *line) {
  return report(stan_command(&(stan_options){.model = line->model,
                                             .output = line->output,
                                             .stanc = line->stanc,
                                             .include_paths = line->include_paths}));
}

static int check(const command_line *line) {
  const check_options options = {.model = line->model,
                                 .data = line->data,
                                 .parameters = line->parameters,
                                 .include_paths = line->include_paths,
                                 .tolerance = line->tolerance,
                                 .elements = line->elements};
  check_verdict verdict = CHECK_AGREES;
  int code = report(check_command(&options, &verdict));
  if (code != EXIT_DONE || verdict == CHECK_AGREES) return code;
  return verdict == CHECK_UNCLEAR ? EXIT_UNCLEAR : EXIT_DISAGREES;
}

static const struct option option_names[] = {{"output", required_argument, NULL, 'o'},
                                             {"include-paths", required_argument, NULL, 'I'},
                                             {"user-header", required_argument, NULL, 'u'},
                                             {"stanc", required_argument, NULL, 's'},
                                             {"data", required_argument, NULL, 'd'},
                                             {"parameters", required_argument, NULL, 'p'},
                                             {"tolerance", required_argument, NULL, 't'},
                                             {"elements", required_argument, NULL, 'e'},
                                             {"library", no_argument, NULL, 'l'},
                                             {"if-changed", no_argument, NULL, 'c'},
                                             {"help", no_argument, NULL, 'h'},
                                             {0}};

typedef struct subcommand {
  const char *name;
  int (*run)(const command_line *line);
  const char *options; /* the letters of those that it takes */
  bool runs_make;
} subcommand;

static const subcommand subcommands[] = {{"build", build, "hIoulc", true},
                                         {"explain", build, "hIudp", true},
                                         {"stan", stan, "hIos"},
                                         {"check", check, "hIdpte"},
                                         {0}};

/* NaN unless all of the word is a number. */
static double number_in(const char *word) {
  char *end = NULL;
  double number = strtod(word, &end);
  return end == word || *end ? NAN : number;
}

static void add_paths(char *separated, const char **list) {
  while (*list) list++;
  for (char *path; (path = strsep(&separated, ","));)
    if (*path) *list++ = path;
}

static int take_option(int option, command_line *line) {
  const double number = optarg ? number_in(optarg) : NAN;
  if (option == 'l') line->is_library = true;
  if (option == 'c') line->only_if_changed = true;
  if (option == 'o') line->output = optarg;
  if (option == 'u') line->user_header = optarg;
  if (option == 's') line->stanc = optarg;
  if (option == 'd') line->data = optarg;
  if (option == 'p') line->parameters = optarg;
  if (option == 'I') add_paths(optarg, line->include_paths);
  if (option == 't') {
    if (!(number > 0 && isfinite(number)))
      return misuse("--tolerance takes a positive number, not ", optarg);
    line->tolerance = number;
  }
  if (option == 'e') {
    if (!(number >= 0 && number <= MOST_ELEMENTS && number == floor(number)))
      return misuse("--elements takes a count of up to a million, not ", optarg);
    line->elements = (int)number;
  }
  return EXIT_DONE;
}

static int misplaced(const subcommand *chosen, int option) {
  const struct option *named = option_names;
  while (named->val != option) named++;
  char problem[64];
  snprintf(problem, sizeof problem, "%s has no option --", chosen->name);
  return misuse(problem, named->name);
}

static int parse_and_run(const subcommand *chosen, int count, char **arguments,
                         command_line *line) {
  int dashes = 1; /* getopt leaves the words after these in their places */
  while (dashes < count && strcmp(arguments[dashes], "--") != 0) dashes++;
  for (int option;
       (option = getopt_long(count, arguments, ":o:I:d:p:h", option_names, NULL)) != -1;) {
    if (option == 'h') return print_help();
    if (option == ':' || option == '?')
      return misuse(option == ':' ? "a value must follow " : "unknown option ",
                    arguments[optind - 1]);
    const int code =
        strchr(chosen->options, option) ? take_option(option, line) : misplaced(chosen, option);
    if (code != EXIT_DONE) return code;
  }
  if (optind == count || (optind + 1 < count && !chosen->runs_make))
    return misuse(chosen->name, " takes one model");
  for (int i = optind + 1; i <= dashes && i < count; i++)
    if (!strchr(arguments[i], '='))
      return misuse("only VARIABLE=VALUE, or -- and make's arguments, may follow the model, not ",
                    arguments[i]);
  line->model = arguments[optind];
  line->make_arguments = (const char *const *)&arguments[optind + 1];
  return chosen->run(line);
}

static int run_subcommand(const subcommand *chosen, int count, char **arguments) {
  size_t characters = 1; /* there are fewer paths */
  for (int i = 0; i < count; i++) characters += strlen(arguments[i]);
  command_line line = {chosen->name, .tolerance = 1e-3, .elements = 20};
  line.include_paths = memory_new(characters, sizeof(const char *));
  if (!line.include_paths) return report(OFG_ERROR_MEMORY);
  const int code = parse_and_run(chosen, count, arguments, &line);
  memory_free(line.include_paths);
  return code;
}

static int dispatch(int count, char **arguments) {
  if (count == 0) return misuse("a command is needed", "");
  const char *command = arguments[0];
  for (const subcommand *each = subcommands; each->name; each++)
    if (strcmp(command, each->name) == 0) return run_subcommand(each, count, arguments);
  if (strcmp(command, "--help") == 0 || strcmp(command, "-h") == 0) return print_help();
  const bool wants_info = strcmp(command, "info") == 0;
  const bool wants_cmdstan = strcmp(command, "install-cmdstan") == 0;
  if (!wants_info && !wants_cmdstan && strcmp(command, "--version") != 0)
    return misuse("unknown command ", command);
  if (count > 1) return misuse("unexpected argument ", arguments[1]);
  if (wants_info) return info();
  if (wants_cmdstan) return report(install_command());
  printf("offgrad %s\n", ofg_version());
  return EXIT_DONE;
}

int main(int argc, char **argv) {
  int code = dispatch(argc - 1, argv + 1);
  if (fflush(stdout) == 0) return code;
  perror("offgrad: standard output");
  return EXIT_FAILED;
}
