/* `offgrad install-cmdstan`, and the offer of it. */
#ifndef OFG_CLI_INSTALL_H
#define OFG_CLI_INSTALL_H

#include "cli/process.h"

/* Prints CmdStan's directory, once it has installed one if there was none. */
ofg_status install_command(void);

/* Installs CmdStan if a person at a terminal agrees. Otherwise `home` stays empty. */
ofg_status offer_cmdstan(runner *run, char home[PATH_MAX]);

#endif
