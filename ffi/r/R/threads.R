# Runs all chains in one process, where they share a GPU. cmdstanr would start a process for each.

# CmdStan's words for the values that are given.
settings <- function(...) {
  given <- Filter(Negate(is.null), list(...))
  word <- function(value) if (is.logical(value)) tolower(value) else format(value, scientific = FALSE, digits = 15)
  sprintf("%s=%s", names(given), vapply(given, word, ""))
}

# R cannot tell a number from an array of one, so `declared` does.
json_file <- function(values, declared, path) {
  for (name in intersect(names(values), names(declared))) {
    if (length(values[[name]]) == 1 && declared[[name]]$dimensions == 1) values[[name]] <- array(values[[name]], 1)
  }
  cmdstanr::write_stan_json(values, path)
  path
}

# A radius, or a name from which CmdStan finds each chain's file.
initial_values <- function(init, chains, declared, stem) {
  if (is.null(init) || (is.numeric(init) && length(init) == 1)) return(init)
  if (inherits(init, c("CmdStanFit", "draws"))) {
    init <- utils::getFromNamespace("process_init", "cmdstanr")(init, chains, declared)
  }
  if (is.function(init)) {
    init <- lapply(seq_len(chains), function(chain) if (length(formals(init))) init(chain) else init())
  }
  if (!is.vector(init) || length(init) != chains || !(is.character(init) || all(vapply(init, is.list, NA)))) {
    stop("init must be a number, a function, a fit, or a list or a file for each of the ", chains, " chains.", call. = FALSE)
  }
  paths <- chain_files(stem, chains, "json")
  for (chain in seq_len(chains)) {
    if (is.list(init)) json_file(init[[chain]], declared$parameters, paths[chain])
    else if (!file.copy(init[chain], paths[chain])) stop("cannot read ", init[chain], call. = FALSE)
  }
  paste0(stem, ".json")
}

chain_files <- function(stem, chains, extension) paste0(stem, if (chains > 1) paste0("_", seq_len(chains)), ".", extension)

# CmdStan calls each chain of a process number 1, and cmdstanr would then keep only one's metric.
renumber <- function(path, chain) {
  written <- "# id = 1 (Default)"
  file <- file(path, "r+b")
  on.exit(close(file))
  for (at in grepRaw(written, readBin(file, "raw", 65536), fixed = TRUE)) {
    seek(file, at - 1, rw = "write")
    writeBin(charToRaw(formatC(paste("# id =", chain), width = -nchar(written))), file)
  }
}

# The arguments are those of cmdstanr's $sample(). All chains run at once, whatever parallel_chains is.
sample_in_threads <- function(model, data, chains, threads_per_chain, seed = NULL, refresh = NULL, init = NULL,
                              output_dir = getOption("cmdstanr_output_dir"), output_basename = NULL, sig_figs = NULL,
                              parallel_chains = NULL, iter_warmup = NULL, iter_sampling = NULL, save_warmup = FALSE,
                              thin = NULL, max_treedepth = max_depth, adapt_engaged = TRUE, adapt_delta = NULL,
                              step_size = stepsize, metric = NULL, init_buffer = NULL, term_buffer = NULL, window = NULL,
                              fixed_param = FALSE, show_messages = TRUE, show_exceptions = TRUE, max_depth = NULL,
                              stepsize = NULL) {
  declared <- if (model$has_stan_file()) model$variables()
  if (is.list(data)) data <- if (length(data) > 0) json_file(data, declared$data, tempfile(fileext = ".json"))
  stem <- file.path(if (is.null(output_dir)) tempdir() else normalizePath(output_dir, mustWork = TRUE),
                    if (is.null(output_basename)) basename(tempfile(paste0(model$model_name(), "-"))) else output_basename)
  sampler <- c("algorithm=hmc", settings(stepsize = step_size, metric = metric), "engine=nuts",
               settings(max_depth = max_treedepth), "adapt",
               settings(engaged = adapt_engaged, delta = adapt_delta, init_buffer = init_buffer,
                        term_buffer = term_buffer, window = window))
  arguments <- c(
    settings(num_threads = chains * threads_per_chain, init = initial_values(init, chains, declared, tempfile())),
    "random", settings(seed = if (is.null(seed)) sample.int(.Machine$integer.max, 1) else seed),
    if (!is.null(data)) c("data", settings(file = path.expand(data))),
    "output", settings(file = paste0(stem, ".csv"), refresh = refresh, sig_figs = sig_figs),
    "method=sample", settings(num_chains = chains, num_warmup = iter_warmup, num_samples = iter_sampling,
                              save_warmup = save_warmup && !fixed_param, thin = thin),
    if (fixed_param) "algorithm=fixed_param" else sampler
  )
  done <- processx::run(
    model$exe_file(), arguments, error_on_status = FALSE,
    env = c("current", STAN_NUM_THREADS = "1"), # cmdstanr leaves its last number there, and CmdStan refuses two
    stdout_line_callback = function(line, process) if (show_messages && grepl("Iteration:", line)) writeLines(line),
    stderr_line_callback = function(line, process) if (show_exceptions && nzchar(line)) message(line)
  )
  if (done$status != 0) {
    lines <- strsplit(trimws(if (nzchar(done$stderr)) done$stderr else done$stdout), "\n")[[1]]
    stop("Sampling failed:\n", paste(utils::tail(lines, 8), collapse = "\n"), call. = FALSE)
  }
  files <- chain_files(stem, chains, "csv")
  Map(renumber, files, seq_len(chains))
  cmdstanr::as_cmdstan_fit(files, check_diagnostics = !fixed_param)
}

# Those of the further arguments of $sample() that only processes can honour.
refused_by_threads <- function(given) {
  labels <- if (is.null(names(given))) character(length(given)) else names(given)
  refused <- setdiff(labels, names(formals(sample_in_threads))[-(1:4)])
  c(sub("^$", "unnamed arguments", refused), if (length(given[["seed"]]) > 1) "several seeds")
}
