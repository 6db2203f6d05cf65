# The offgrad command that the package brings.

prefix <- function(...) system.file("prefix", ..., package = "offgrad", mustWork = TRUE)

run_offgrad <- function(arguments, ...) {
  processx::run(prefix("bin", "offgrad"), arguments, error_on_status = FALSE, ...)
}

offgrad_info <- function() {
  report <- run_offgrad("info", stderr_to_stdout = TRUE)$stdout
  cat(report)
  invisible(report)
}

may_use_gpu <- function() {
  Sys.getenv("OFFGRAD_BACKEND") != "cpu" && grepl("\ncuda:[0-9]+: works", run_offgrad("info")$stdout)
}

# cmdstanr's CmdStan.
cmdstan_home <- function() {
  version <- cmdstanr::cmdstan_version(error_on_NA = FALSE)
  if (is.null(version)) {
    stop("cmdstanr finds no CmdStan. Run cmdstanr::install_cmdstan(), or name one with ",
         "cmdstanr::set_cmdstan_path().", call. = FALSE)
  }
  if (numeric_version(sub("-.*", "", version)) < "2.36") {
    stop("offgrad needs CmdStan 2.36 or later, and cmdstanr's is ", version,
         ". Run cmdstanr::install_cmdstan().", call. = FALSE)
  }
  cmdstanr::cmdstan_path()
}

# As cmdstanr writes them. stanc's flags pass through make and a shell.
make_variables <- function(stanc_options, cpp_options) {
  labels <- if (is.null(names(stanc_options))) character(length(stanc_options)) else names(stanc_options)
  flag <- function(label, value) {
    if (isFALSE(value)) return(NULL)
    paste0("--", if (label == "") value else if (isTRUE(value)) label else paste0(label, "=", value))
  }
  flags <- as.character(unlist(Map(flag, labels, stanc_options)))
  # make takes any value but none as true.
  values <- vapply(cpp_options, function(value) if (isFALSE(value)) "" else as.character(value), "")
  c(sprintf("STANCFLAGS+=%s", gsub("$", "$$", shQuote(flags), fixed = TRUE)),
    sprintf("%s=%s", toupper(names(cpp_options)), values))
}

# Gives the executable, which is compiled only if something that goes into it has changed.
# Its name is not cmdstanr's, or cmdstanr and brms would take it for their own.
build <- function(stan_file, include_paths, user_header, stanc_options, cpp_options, force_recompile, quiet = TRUE) {
  executable <- paste0(sub("[.]stan$", "", stan_file), "_offgrad")
  if (force_recompile) unlink(paste0(executable, "_offgrad.inputs"), expand = FALSE)
  arguments <- c("build", "--if-changed", stan_file, paste0("--output=", executable),
                 sprintf("--include-paths=%s", include_paths), sprintf("--user-header=%s", user_header),
                 "--", make_variables(stanc_options, cpp_options))
  done <- run_offgrad(arguments, env = c("current", CMDSTAN = cmdstan_home()))
  if (!quiet) cat(done$stdout)
  if (done$status != 0) stop(trimws(done$stderr), call. = FALSE)
  if (nzchar(done$stderr)) warning(trimws(done$stderr), call. = FALSE)
  executable
}
