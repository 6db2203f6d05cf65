# brms writes the program, and then samples with the model that it finds in an earlier fit.

offgrad_brm <- function(..., stan_model_args = list()) {
  if (!requireNamespace("brms", quietly = TRUE)) {
    stop("offgrad_brm() needs brms. Run install.packages(\"brms\").", call. = FALSE)
  }
  if (any(c("backend", "empty", "opencl") %in% ...names())) {
    stop("offgrad_brm() takes no backend, empty or opencl.", call. = FALSE)
  }
  cmdstan_home()
  fit <- brms::brm(..., backend = "cmdstanr", empty = TRUE)
  if (!is.null(fit$fit)) return(fit) # from `file` or `fit`
  model <- do.call(offgrad_model, c(list(cmdstanr::write_stan_file(brms::stancode(fit))), stan_model_args))
  fit$fit <- structure(list(), CmdStanModel = model)
  brms::brm(..., fit = fit)
}
