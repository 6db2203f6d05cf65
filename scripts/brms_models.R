# Writes twenty of brms's programs, as NAME.stan, and simulated data for them, as NAME.json.
#
# Usage: Rscript brms_models.R FOLDER ROWS [NAME ...]     an exact GP has at most 2,000 rows

suppressPackageStartupMessages(library(brms))

simulate <- function(n) {
  set.seed(1)
  groups <- function(count) sample(rep_len(seq_len(count), n))
  d <- data.frame(g = groups(max(5, n %/% 100)), h = groups(max(3, n %/% 2000)))
  for (name in c("x", "z", "u", "v")) d[[name]] <- round(runif(n, -2, 2), 2)
  d$arm <- factor(groups(3))
  d$exposure <- round(runif(n, 0.5, 2), 1)
  d$trials <- groups(20)
  eta <- with(d, 0.4 * x + sin(2 * z) / 2 + rnorm(max(g), 0, 0.3)[g] + rnorm(max(h), 0, 0.2)[h])
  d$y <- round(rnorm(n, eta), 2)
  d$y2 <- round(rnorm(n, d$y / 2 - eta), 2)
  d$passed <- rbinom(n, 1, plogis(eta))
  d$successes <- rbinom(n, d$trials, plogis(eta))
  d$count <- rnbinom(n, size = 4, mu = d$exposure * exp(1 + eta))
  d$catch <- d$count * rbinom(n, 1, plogis(1 + d$u))
  d$rating <- findInterval(rlogis(n, eta), c(-1.5, -0.5, 0.5, 1.5)) + 1
  d$brand <- factor(pmin(d$rating, 4))
  d$time <- pmin(round(rweibull(n, 1.5, exp(eta)) + 0.01, 2), 2)
  d$is_censored <- as.integer(d$time == 2)
  d$spent <- d$time * d$passed
  d$score <- pmin(abs(d$y), 3.9)
  d$growth <- round(rnorm(n, (2 + eta) * (1 - exp(-d$exposure)), 0.3), 2)
  d$site <- round(runif(n, -2, 2), 6)
  d$day <- groups(2000)
  d
}

model <- function(formula, family = gaussian(), ..., most_rows = Inf) {
  list(arguments = list(formula, family = family, ...), most_rows = most_rows)
}

models <- list(
  slopes = model(y ~ x + z + u + arm + (1 + x | g) + (1 | h)),
  logistic = model(passed ~ x * arm + z + u + (1 | g) + (1 | h), bernoulli()),
  counts = model(count ~ x + z + offset(log(exposure)) + (1 + z || g), negbinomial()),
  splines = model(y ~ u + s(x) + s(z) + (1 | g)),
  tensor = model(count ~ t2(x, z), poisson()),
  gp_basis = model(y ~ u + gp(day, k = 20, c = 5 / 4)),
  gp_exact = model(y ~ u + gp(site), most_rows = 2000),
  gp_matern = model(count ~ gp(site, z, cov = "matern32", iso = FALSE), poisson(), most_rows = 2000),
  cumulative = model(rating ~ x + z + arm + (1 | g), cumulative("probit")),
  adjacent = model(rating ~ x + cs(z) + (1 | g), acat()),
  categorical = model(brand ~ x + z + u + (1 | p | h), categorical()),
  zero_inflated = model(bf(catch ~ x + z + (1 | g), zi ~ u), zero_inflated_negbinomial()),
  hurdle = model(bf(spent ~ x + z + (1 | g), hu ~ x + z), hurdle_gamma()),
  censored = model(time | cens(is_censored) ~ x + z + arm + (1 | g), weibull()),
  truncated = model(score | trunc(lb = 0, ub = 4) ~ x + z + (1 | g)),
  weighted = model(successes | trials(trials) + weights(exposure) ~ x + z + (1 | g), binomial()),
  distributional = model(bf(y ~ x + z + (1 | p | g), sigma ~ u + v + (1 | p | g)), student()),
  nonlinear = model(
    bf(growth ~ top * (1 - exp(-exp(rate) * exposure)), top ~ x + (1 | g), rate ~ 1 + (1 | h), nl = TRUE),
    prior = prior(normal(2, 1), nlpar = top) + prior(normal(0, 1), nlpar = rate)
  ),
  threaded = model(count ~ x + z + arm + (1 + x | g), poisson(), threads = threading(2)),
  multivariate = model(bf(mvbind(y, y2) ~ x + z + (1 | p | g)) + set_rescor(TRUE))
)

write_models <- function(models, folder, rows) {
  dir.create(folder, showWarnings = FALSE, recursive = TRUE)
  for (name in names(models)) {
    arguments <- c(models[[name]]$arguments, list(data = simulate(min(rows, models[[name]]$most_rows))))
    writeLines(do.call(stancode, arguments), file.path(folder, paste0(name, ".stan")))
    # brms gives a dimension to each array, so what has none is a scalar.
    data <- lapply(do.call(standata, arguments), function(each) {
      if (is.null(dim(each)) && length(each) == 1) jsonlite::unbox(each) else each
    })
    jsonlite::write_json(data, file.path(folder, paste0(name, ".json")), digits = 10, factor = "integer")
  }
}

if (sys.nframe() == 0) {
  given <- commandArgs(trailingOnly = TRUE)
  write_models(if (length(given) > 2) models[given[-(1:2)]] else models, given[1], as.integer(given[2]))
}
