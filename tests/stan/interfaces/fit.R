# Follows the manual's example, which has made `model` and `fit`, and writes each method's draws.
save <- function(name, result) write.csv(result$draws(format = "df"), paste0(name, ".csv"))
save("sample", fit)
save("optimize", model$optimize(data = "data.json", seed = 7))
save("laplace", model$laplace(data = "data.json", seed = 7, draws = 4000))
save("pathfinder",
     model$pathfinder(data = "data.json", seed = 7, draws = 4000, single_path_draws = 4000))
writeLines(cmdstan_version(), "version.txt")
