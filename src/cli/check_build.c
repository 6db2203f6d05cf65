/* Runs `offgrad stan`, and then CmdStan's make. */
#include "cli/check_build.h"

#include <stdio.h>

#include "base/error.h"
#include "cli/make.h"

static ofg_status build(workshop *shop, const char *executable, text *flags) {
  char header[WORD_BYTES];
  TRY(workshop_write_header(shop));
  TRY(workshop_link_model(shop));
  text_printf(flags, "STANCFLAGS=--allow-undefined --include-paths=%s",
              text_string(&shop->files.include_list));
  TRY(text_status(flags));
  runner_path(shop->run, "USER_HEADER=", "header.hpp", header);
  printf("Building %s with %s. Give an executable to skip this.\n", shop->model, shop->home);
  return workshop_make(shop, (const char *[]){executable, text_string(flags), header, NULL}, NULL,
                       true);
}

ofg_status check_build(runner *run, const check_options *options, char executable[WORD_BYTES]) {
  workshop shop;
  text flags = {0};
  ofg_status status = workshop_open(run, &cmdstan, options->model, options->include_paths,
                                    ", or give the model's executable", &shop);
  if (status == OFG_OK) status = build(&shop, runner_path(run, "", "model", executable), &flags);
  workshop_close(&shop);
  text_free(&flags);
  return status;
}
