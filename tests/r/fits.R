# Follows the manual's example, which has made `fit`, `model` and `draws`. It writes what tests/test_r.py judges.

estimates <- function(fit) posterior::summarise_draws(fit, "mean", "sd", "mcse_mean", "mcse_sd")
failure <- function(code) tryCatch({ code; "no error" }, error = conditionMessage)
printed <- function(code) paste(capture.output(invisible(code), type = "message"), collapse = "\n")
report <- list()

executable <- function(fit) attr(fit$fit, "CmdStanModel")$exe_file()
ours <- tools::md5sum(executable(fit))
plain <- brms::brm(fit$formula, brms::epilepsy, family = poisson(), seed = 2, backend = "cmdstanr", refresh = 0,
                   stan_model_args = list(cpp_options = draft))
report$executables <- list(before = ours, after = tools::md5sum(executable(fit)), plain = tools::md5sum(executable(plain)))
has_offgrad <- function(path) length(grepRaw("offgrad_stamp", readBin(path, "raw", file.size(path)), fixed = TRUE)) > 0
report$has_offgrad <- c(has_offgrad(executable(fit)), has_offgrad(executable(plain)))
Sys.setenv(OFFGRAD_PROFILE = "1")
report$profile <- printed(threaded <- update(fit, seed = 3, one_process = TRUE, silent = 0, refresh = 0,
                                             control = list(adapt_delta = 0.85, stepsize = 0.1), init = 0))
Sys.unsetenv("OFFGRAD_PROFILE")
report$brms <- lapply(list(plain = plain, processes = fit, threads = threaded), function(each) {
  list(class = class(each), estimates = estimates(each), chains = brms::nchains(each),
       elpd = suppressWarnings(brms::loo(each))$estimates["elpd_loo", "Estimate"],
       predicted = mean(predict(each, brms::epilepsy[1:40, ])[, "Estimate"]),
       check = inherits(brms::pp_check(each, ndraws = 5), "ggplot"),
       adapt_delta = brms::control_params(each)$adapt_delta, data_name = attr(each$data, "data_name"))
})

data <- jsonlite::read_json("data.json", simplifyVector = TRUE)
built <- file.mtime(model$exe_file())
Sys.setFileTime("model.stan", Sys.time())
report$is_reused <- file.mtime(offgrad_model("model.stan")$compile()$exe_file()) == built
report$is_model <- inherits(model, "CmdStanModel")
start <- lapply(1:2, function(chain) lapply(model$variables()$parameters, function(each) chain / 10))
as_rows <- function(draws) as.data.frame(posterior::as_draws_df(draws))
report$draws <- list(
  processes = as_rows(draws),
  threads = as_rows(model$sample(data, seed = 1, one_process = TRUE, refresh = 0)$draws())
)
report$start <- as_rows(model$sample(data, chains = 2, init = start, fixed_param = TRUE, iter_warmup = 0, iter_sampling = 1,
                                     one_process = TRUE)$draws())
report$mode <- as.list(model$optimize(data, seed = 1)$mle())
report$compiled <- capture.output(model$compile(quiet = FALSE))

report$warnings <- character()
withCallingHandlers({
  mode <- model$optimize(data, seed = 1, threads = 2)
  paths <- model$pathfinder(data, seed = 1, num_threads = 2)
  model$laplace(data, seed = 1, draws = 10)
}, warning = function(each) report$warnings <<- c(report$warnings, conditionMessage(each)))
first_draws <- function(init, one_process) {
  model$sample(data, chains = 3, init = init, fixed_param = TRUE, iter_warmup = 0, iter_sampling = 1,
               one_process = one_process)
}
Sys.setenv(STAN_NUM_THREADS = "2")
at_mode <- first_draws(mode, TRUE)
report$from_fits <- lapply(list(at_mode, first_draws(at_mode, TRUE), first_draws(at_mode, FALSE),
                                first_draws(model$optimize(data, seed = 1), FALSE)), function(each) as_rows(each$draws()))
report$from_paths <- first_draws(paths, TRUE)$num_chains()

# As where a GPU works.
utils::assignInNamespace("may_use_gpu", function() TRUE, "offgrad")
report$chosen <- c(class(model$sample(data, chains = 2, refresh = 0))[1],
                   class(model$sample(data, chains = 2, refresh = 0, chain_ids = 3:4))[1])

report$errors <- list(
  argument = failure(model$sample(data, inv_metric = c(1, 1, 1), one_process = TRUE)),
  shape = failure(model$sample(modifyList(data, list(ts = 1:50)), one_process = TRUE, show_exceptions = FALSE)),
  program = failure(offgrad_model(cmdstanr::write_stan_file("model { speed ~ normal(0, 1); }"))),
  file = failure(offgrad_model("absent.stan")),
  backend = failure(offgrad_brm(count ~ 1, brms::epilepsy, backend = "rstan"))
)
jsonlite::write_json(report, "report.json", auto_unbox = TRUE, digits = NA, dataframe = "columns")
