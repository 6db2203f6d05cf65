# A cmdstanr model whose executable offgrad has built.

# cmdstanr puts quotes around a path that has a space, and stanc takes them for part of it.
without_spaces <- function(path) {
  if (!grepl(" ", path, fixed = TRUE)) return(path)
  link <- tempfile()
  file.symlink(path, link)
  link
}

OffgradModel <- R6::R6Class(
  "OffgradModel",
  inherit = utils::getFromNamespace("CmdStanModel", "cmdstanr"),
  private = list(recipe = NULL),
  public = list(
    initialize = function(recipe, executable, has_source) {
      private$recipe <- recipe
      # Naming a header has stanc allow the functions that offgrad defines.
      super$initialize(if (has_source) recipe$stan_file, executable, compile = FALSE, user_header = "")
    },

    include_paths = function() {
      paths <- c(dirname(private$recipe$stan_file), private$recipe$include_paths, prefix("include", "offgrad", "stan"))
      vapply(paths, without_spaces, "", USE.NAMES = FALSE)
    },

    # cmdstanr's own would replace the executable with a plain one.
    compile = function(force_recompile = FALSE) {
      do.call(build, c(private$recipe, force_recompile = force_recompile))
      invisible(self)
    },

    sample = function(data = NULL, ..., chains = 4, threads_per_chain = 1,
                      one_process = getOption("offgrad.one_process", chains > 1 && may_use_gpu())) {
      if (is.null(threads_per_chain)) threads_per_chain <- 1
      if (one_process) return(sample_in_threads(self, data, chains, threads_per_chain, ...))
      # cmdstanr passes threads only to an executable that it has compiled itself.
      known <- private$cpp_options_
      on.exit(private$cpp_options_ <- known)
      private$cpp_options_$stan_threads <- known$STAN_THREADS
      super$sample(data, ..., chains = chains, threads_per_chain = if (isTRUE(known$STAN_THREADS)) threads_per_chain)
    }
  )
)

offgrad_model <- function(stan_file, include_paths = NULL, user_header = NULL, stanc_options = list(),
                          cpp_options = list(), force_recompile = FALSE) {
  if (!is.character(stan_file) || length(stan_file) != 1 || !utils::file_test("-f", stan_file)) {
    stop("stan_file must name a file. For a program in a string, use cmdstanr::write_stan_file().", call. = FALSE)
  }
  if (length(cpp_options) > 0 && (is.null(names(cpp_options)) || !all(nzchar(names(cpp_options))))) {
    stop("cpp_options must be a list with a name for each value.", call. = FALSE)
  }
  full <- function(paths) normalizePath(as.character(paths), mustWork = TRUE)
  recipe <- list(stan_file = full(stan_file), include_paths = full(include_paths), user_header = full(user_header),
                 stanc_options = stanc_options, cpp_options = cpp_options)
  executable <- do.call(build, c(recipe, force_recompile = force_recompile))
  model <- OffgradModel$new(recipe, executable, has_source = TRUE)
  # stanc refuses a program that calls Torsten's functions, so cmdstanr must not show it that one.
  if (inherits(try(model$variables(), silent = TRUE), "try-error")) {
    model <- OffgradModel$new(recipe, executable, has_source = FALSE)
  }
  model
}
