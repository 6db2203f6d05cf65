/* Builds an unchanged program. CmdStan's or BridgeStan's own rules translate it and its rest, and
 * then compile the C++ that is spliced from the two. */
#include "cli/build.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/explain.h"
#include "cli/inputs.h"
#include "cli/make.h"
#include "cli/output.h"
#include "stan/bind/model.h"
#include "stan/outline/splice.h"
#include "stan/torsten/torsten.h"

#define ALL_STAYS "The log density stays as it is written: %s.\n"
#define HAS_LAPLACE                                                                                \
  "Within Stan's Laplace functions, the search and the algebra can run in offgrad.\n"
#define STAMP_CODE                                                                                 \
  "\nextern \"C\" __attribute__((used, retain)) const char offgrad_stamp[] = \"%s\";\n"

/* The user's arguments come later, and so can undo this. */
#define THREADS "STAN_THREADS=true"

enum { MOST_CODE_BYTES = 1 << 28 };

/* Read after CmdStan's makefile, so the user's flags count and no USER_HEADER is asked for. The
 * user's names reach the shell as variables, and so stay text. */
static const char flags_makefile[] =
    "override STANCFLAGS := $(if $(filter --name%,$(STANCFLAGS)),,--name=\"$$OFFGRAD_MODEL_NAME\")"
    " --filename-in-msg=\"$$OFFGRAD_MODEL_FILE\" --include-paths=\"$$OFFGRAD_MODEL_INCLUDES\""
    " $(filter-out $(OFFGRAD_MODEL_FLAGS),$(STANCFLAGS)) $(OFFGRAD_MODEL_FLAGS)\n"
    "$(if $(STAN_MPI),$(file >$(dir $(lastword $(MAKEFILE_LIST)))has_ranks))\n";

/* offgrad has threads of its own. OpenBLAS would start one for each core when it is loaded, and
 * they would spin for as long as a small fit takes. A library leaves that to its host. */
static const char no_blas_threads[] =
    "static const int offgrad_blas = setenv(\"OPENBLAS_NUM_THREADS\", \"1\", 0);\n";

typedef struct builder {
  const build_options *options;
  runner run;
  workshop shop;
  text source;
  text output;
  char user_header[PATH_MAX]; /* empty if there is none */
  torsten_program torsten;
  char rewritten[WORD_BYTES]; /* the path of its model */
  model bound;
  outline program;
  bool is_outlined;
  draws draws;
  job_functions jobs;
  text rest;
  text rest_code;
  text whole_code;
  text code;
  text explanation;
} builder;

static void builder_free(builder *all) {
  workshop_close(&all->shop);
  runner_close(&all->run);
  torsten_free(&all->torsten);
  model_free(&all->bound);
  outline_free(&all->program);
  outline_free(&all->draws.program);
  outline_free(&all->jobs.program);
  text *texts[] = {&all->source,     &all->output, &all->rest,        &all->rest_code,
                   &all->whole_code, &all->code,   &all->explanation, NULL};
  for (int i = 0; texts[i]; i++) text_free(texts[i]);
}

static ofg_source source_of(const builder *all) {
  const text *source = all->torsten.file_count ? &all->torsten.source : &all->source;
  return (ofg_source){text_string(source), all->options->model, all->options->include_paths};
}

static ofg_status write_scratch(const builder *all, const char *name, const text *content) {
  char path[WORD_BYTES];
  TRY(text_status(content));
  return replace_file(runner_path(&all->run, "", name, path), content);
}

static ofg_status prepare_flags(const builder *all) {
  const char *slash = strrchr(all->options->model, '/');
  const char *file = slash ? slash + 1 : all->options->model;
  char name[WORD_BYTES];
  snprintf(name, sizeof name, "%.*s_model", (int)(strlen(file) - strlen(".stan")), file);
  TRY(runner_set("OFFGRAD_MODEL_NAME", name));
  TRY(runner_set("OFFGRAD_MODEL_FILE", all->options->model));
  TRY(runner_set("OFFGRAD_MODEL_INCLUDES", text_string(&all->shop.files.include_list)));
  return write_scratch(all, "flags.mk", &(text){(char *)flags_makefile, strlen(flags_makefile)});
}

/* Makes the C++ file of this name, and reads it. */
static ofg_status translate(builder *all, const char *name, bool allows_undefined, bool is_loud,
                            text *code) {
  char flags[WORD_BYTES];
  char path[WORD_BYTES];
  const char *arguments[] = {"-f",
                             all->shop.kind->makefile + 1,
                             THREADS,
                             "-f",
                             runner_path(&all->run, "", "flags.mk", flags),
                             allows_undefined ? "OFFGRAD_MODEL_FLAGS=--allow-undefined"
                                              : "OFFGRAD_MODEL_FLAGS=",
                             runner_path(&all->run, "", name, path),
                             NULL};
  TRY(workshop_make(&all->shop, arguments, all->options->make_arguments, is_loud));
  const int error = text_append_file(code, path, MOST_CODE_BYTES);
  return error ? fail(OFG_ERROR_COMPILER, "stanc wrote no C++: %s", strerror(error)) : OFG_OK;
}

/* Whether CmdStan's make had STAN_MPI, from its arguments or its make/local. */
static bool has_ranks(const builder *all) {
  char path[WORD_BYTES];
  return access(runner_path(&all->run, "", "has_ranks", path), F_OK) == 0;
}

/* Stan's header comes first, where a precompiled one can stand for it. */
static void start_code(builder *all) {
  text_free(&all->code);
  text_printf(&all->code, "#include <stan/model/model_header.hpp>\n");
  if (!all->options->is_library) text_printf(&all->code, "%s", no_blas_threads);
  if (all->bound.declaration_count > 0) text_printf(&all->code, "#include \"header.hpp\"\n");
  if (*all->user_header) text_printf(&all->code, "#include \"%s\"\n", all->user_header);
}

static ofg_status move_region(builder *all) {
  if (all->program.moved_count == 0)
    return fail(OFG_ERROR_MODEL, "no statement can move; `offgrad explain` says why");
  outline_write_rest(&all->program, &all->rest);
  TRY(write_scratch(all, "rest.stan", &all->rest));
  if (translate(all, "rest.hpp", true, false, &all->rest_code) != OFG_OK)
    return fail(OFG_ERROR_COMPILER, "stanc does not accept it without the statements that move");
  start_code(all);
  return splice_region(
      &all->program,
      (splice){all->run.prefix, text_string(&all->whole_code), text_string(&all->rest_code)},
      &all->code);
}

/* After a failure in any, Stan keeps that work. The last error is then the region's, if it failed.
 */
static void find_terms(builder *all) {
  const ofg_source source = source_of(all);
  (void)draws_create(&source, has_ranks(all), &all->draws);
  if (has_ranks(all)) (void)jobs_create(&source, &all->jobs);
  all->is_outlined = outline_create(&source, has_ranks(all), &all->program) == OFG_OK;
}

static ofg_status move_draws(builder *all, text *out) {
  text_free(&all->rest);
  text_free(&all->rest_code);
  draws_write_program(&all->draws, &all->rest);
  TRY(write_scratch(all, "draws.stan", &all->rest));
  if (translate(all, "draws.hpp", true, false, &all->rest_code) != OFG_OK)
    return fail(OFG_ERROR_COMPILER, "stanc does not accept it with calls of offgrad");
  const splice code = {all->run.prefix, text_string(&all->code), text_string(&all->rest_code)};
  return splice_draws(&all->draws, code, out);
}

static ofg_status move_jobs(builder *all, text *out) {
  return splice_jobs(&all->jobs, (splice){all->run.prefix, text_string(&all->code)}, out);
}

static ofg_status move_laplace(builder *all, text *out) {
  return splice_laplace(all->bound.program, (splice){all->run.prefix, text_string(&all->code)},
                        out);
}

static void change_code(builder *all, ofg_status (*change)(builder *, text *), const char *what) {
  text changed = {0};
  if (change(all, &changed) == OFG_OK) {
    text_free(&all->code);
    all->code = changed;
  } else {
    text_free(&changed);
    printf("%s stays as it is written: %s.\n", what, ofg_last_error());
  }
}

static ofg_status write_code(builder *all, FILE *report) {
  const outline *program = &all->program;
  if (all->is_outlined && move_region(all) == OFG_OK) {
    fprintf(report, "%d of the %d statements of the log density can run in offgrad.\n",
            program->moved_count, program->statement_count - program->first_evaluated);
  } else {
    fprintf(report, ALL_STAYS, ofg_last_error());
    start_code(all);
    text_append(&all->code, all->whole_code.bytes, all->whole_code.length);
  }
  TRY(text_status(&all->code));
  if (all->draws.term_count > 0) change_code(all, move_draws, "Writing a draw");
  if (all->jobs.count > 0) change_code(all, move_jobs, "Each map_rect");
  if (splice_has_laplace(text_string(&all->code))) {
    fputs(HAS_LAPLACE, report);
    change_code(all, move_laplace, "The Laplace approximation");
  }
  char stamp[STAMP_BYTES];
  if (all->is_outlined)
    text_printf(&all->code, STAMP_CODE, explain_stamp(&all->run, program, stamp));
  return write_scratch(all, "model.hpp", &all->code);
}

/* From here on, the model is the one with Torsten's functions in plain Stan. */
static ofg_status supply_torsten(builder *all) {
  const ofg_source source = source_of(all);
  torsten_program *program = &all->torsten;
  TRY(torsten_rewrite(&source, program));
  if (program->file_count == 0) return OFG_OK;
  for (const torsten_file *file = program->files; file < program->files + program->file_count;
       file++)
    TRY(write_scratch(all, file->name, &(text){(char *)file->text, strlen(file->text)}));
  all->shop.model = runner_path(&all->run, "", TORSTEN_MODEL_FILE, all->rewritten);
  text_free(&all->shop.include_list);
  text_printf(&all->shop.include_list, "%s", all->run.scratch);
  return text_status(&all->shop.include_list);
}

/* A program that offgrad cannot read is stanc's to judge. */
static ofg_status bind_declarations(builder *all) {
  const ofg_source source = source_of(all);
  const ofg_status status = model_parse(&source, &all->bound);
  if (status != OFG_OK && all->bound.program) return status;
  return all->bound.declaration_count > 0 ? workshop_write_header(&all->shop) : OFG_OK;
}

static ofg_status choose_output(builder *all) {
  const char *path = all->options->model;
  if (all->options->output)
    text_printf(&all->output, "%s", all->options->output);
  else
    text_printf(&all->output, "%.*s%s", (int)(strlen(path) - strlen(".stan")), path,
                all->shop.kind->suffix);
  return text_status(&all->output);
}

static ofg_status compile(builder *all, char built[WORD_BYTES]) {
  snprintf(built, WORD_BYTES, "%s/model%s", all->run.scratch, all->shop.kind->suffix);
  const char *arguments[] = {THREADS, built, NULL};
  return workshop_make(&all->shop, arguments, all->options->make_arguments, true);
}

static ofg_status install(builder *all, const char *built) {
  const char *output = text_string(&all->output);
  TRY(runner_run(&all->run, (const char *[]){"install", "-T", "--", built, output, NULL}));
  fputs(text_string(&all->run.printed), stderr);
  if (!all->run.succeeded) return fail(OFG_ERROR_ARGUMENT, "cannot write %s", output);
  printf("Wrote %s.\n", output);
  return OFG_OK;
}

static ofg_status find_user_header(builder *all) {
  const char *given = all->options->user_header;
  if (!given) return OFG_OK;
  if (!realpath(given, all->user_header))
    return fail(OFG_ERROR_ARGUMENT, "cannot read %s: %s", given, strerror(errno));
  if (!strpbrk(all->user_header, "\"\n\r")) return OFG_OK;
  return fail(OFG_ERROR_ARGUMENT, "C++ cannot include %s, which has a double quote or a line break",
              all->user_header);
}

static ofg_status set_out(builder *all) {
  const build_options *options = all->options;
  if (!ends_with(options->model, ".stan"))
    return fail(OFG_ERROR_ARGUMENT, "the name of the model %s does not end in .stan",
                options->model);
  TRY(model_read_text(options->model, &all->source));
  TRY(find_user_header(all));
  TRY(runner_open(&all->run));
  TRY(workshop_open(&all->run, options->is_library ? &bridgestan : &cmdstan, options->model,
                    options->include_paths, "", &all->shop));
  TRY(supply_torsten(all));
  TRY(bind_declarations(all));
  return workshop_link_model(&all->shop);
}

/* Has stanc check and translate the whole program. */
static ofg_status prepare(builder *all) {
  TRY(prepare_flags(all));
  const bool allows_undefined = all->bound.declaration_count > 0 || *all->user_header;
  return translate(all, "model.hpp", allows_undefined, true, &all->whole_code);
}

static ofg_status build_afresh(builder *all) {
  TRY(prepare(all));
  TRY(check_replaceable(text_string(&all->output), all->options->model));
  const char *warning = strstr(text_string(&all->run.printed), "Warning");
  if (warning) fputs(warning, stderr);
  find_terms(all);
  TRY(write_code(all, stdout));
  printf("Compiling it with %s.\n", all->shop.home);
  char built[WORD_BYTES];
  TRY(compile(all, built));
  return install(all, built);
}

static ofg_status build_if_changed(builder *all) {
  const char *output = text_string(&all->output);
  if (inputs_have_user_header(&all->shop, all->options)) return build_afresh(all);
  const digest inputs = inputs_digest(&all->shop, all->options);
  if (inputs_are_recorded(output, inputs)) {
    printf("%s is up to date.\n", output);
    return OFG_OK;
  }
  TRY(build_afresh(all));
  return inputs_record(output, inputs);
}

static ofg_status build(builder *all) {
  TRY(set_out(all));
  TRY(choose_output(all));
  if (!all->options->only_if_changed) return build_afresh(all);
  const int lock = inputs_lock(all->options->model);
  const ofg_status status = build_if_changed(all);
  if (lock >= 0) close(lock);
  return status;
}

static ofg_status explain_with_data(builder *all, text *out) {
  char stamp[STAMP_BYTES];
  char built[WORD_BYTES];
  TRY(choose_output(all));
  const char *executable = text_string(&all->output);
  if (!explain_has_stamp(executable, explain_stamp(&all->run, &all->program, stamp))) {
    fprintf(stderr,
            "Compiling the model to read its data. After `offgrad build`, this is quick.\n");
    TRY(write_code(all, stderr));
    TRY(compile(all, built));
    executable = built;
  }
  return explain_run(&all->run, all->options, executable, &all->program, &all->draws, out);
}

static ofg_status explain(builder *all) {
  const char *data = all->options->data;
  text *out = &all->explanation;
  TRY(require_file(data));
  TRY(set_out(all));
  TRY(prepare(all));
  find_terms(all);
  if (all->is_outlined && data && all->program.moved_count + all->draws.term_count > 0) {
    TRY(explain_with_data(all, out));
  } else {
    if (all->is_outlined)
      outline_explain(&all->program, "offgrad", out);
    else
      text_printf(out, ALL_STAYS, ofg_last_error());
    draws_explain(&all->draws, out);
  }
  jobs_explain(&all->jobs, out);
  if (splice_has_laplace(text_string(&all->whole_code))) text_printf(out, HAS_LAPLACE);
  fputs(text_string(out), stdout);
  return text_status(out);
}

static ofg_status run(const build_options *options, ofg_status (*command)(builder *)) {
  builder all = {options};
  const ofg_status status = command(&all);
  builder_free(&all);
  return status;
}

ofg_status build_command(const build_options *options) { return run(options, build); }
ofg_status explain_command(const build_options *options) { return run(options, explain); }
