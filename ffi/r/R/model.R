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
  private = list(
    recipe = NULL,
    # cmdstanr demands a number for an executable that has threads.
    threads = function(given) if (is.null(given) && isTRUE(private$cpp_options_$stan_threads)) 1 else given
  ),
  public = list(
    initialize = function(recipe, executable, has_source) {
      private$recipe <- recipe
      # Naming a header has stanc allow the functions that offgrad defines.
      super$initialize(if (has_source) recipe$stan_file, executable, compile = FALSE, user_header = "")
      # cmdstanr reads this option from the executable in capitals, and then looks for it in small letters.
      private$cpp_options_$stan_threads <- private$cpp_options_[["STAN_THREADS"]]
    },

    include_paths = function() {
      paths <- c(dirname(private$recipe$stan_file), private$recipe$include_paths, prefix("include", "offgrad", "stan"))
      vapply(paths, without_spaces, "", USE.NAMES = FALSE)
    },

    # cmdstanr's own would replace the executable with a plain one.
    compile = function(quiet = TRUE, ..., force_recompile = FALSE) {
      if (...length() > 0) {
        stop("$compile() takes only quiet and force_recompile. Give other options to offgrad_model().", call. = FALSE)
      }
      do.call(build, c(private$recipe, force_recompile = force_recompile, quiet = quiet))
      if (self$has_stan_file()) private$stan_code_ <- readLines(self$stan_file())
      private$variables_ <- NULL
      invisible(self)
    },

    sample = function(data = NULL, ..., chains = 4, threads_per_chain = NULL, one_process = getOption("offgrad.one_process")) {
      given <- list(...)
      # cmdstanr asks a fit for its processes' return codes, which one that was read from files lacks.
      if (inherits(given[["init"]], "CmdStanMCMC_CSV")) given$init <- given$init$draws()
      refused <- refused_by_threads(given)
      if (is.null(one_process)) one_process <- chains > 1 && length(refused) == 0 && may_use_gpu()
      threads <- private$threads(threads_per_chain)
      if (!one_process) return(do.call(super$sample, c(list(data, chains = chains, threads_per_chain = threads), given)))
      if (length(refused) > 0) {
        stop("Chains that run as threads do not take ", toString(refused), ". Pass one_process = FALSE.", call. = FALSE)
      }
      do.call(sample_in_threads, c(list(self, data, chains, max(threads, 1)), given))
    },

    optimize = function(..., threads = NULL) super$optimize(..., threads = private$threads(threads)),
    laplace = function(..., threads = NULL) super$laplace(..., threads = private$threads(threads)),
    variational = function(..., threads = NULL) super$variational(..., threads = private$threads(threads)),
    pathfinder = function(..., num_threads = NULL) super$pathfinder(..., num_threads = private$threads(num_threads)),
    generate_quantities = function(..., threads_per_chain = NULL) {
      super$generate_quantities(..., threads_per_chain = private$threads(threads_per_chain))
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
