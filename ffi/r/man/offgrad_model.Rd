\name{offgrad_model}
\alias{offgrad_model}
\title{A cmdstanr model that runs in offgrad}
\description{
Builds a Stan program, which needs no edit, with \code{offgrad build} and cmdstanr's CmdStan. It compiles only if
something that goes into the executable has changed.
}
\usage{
offgrad_model(stan_file, include_paths = NULL, user_header = NULL,
              stanc_options = list(), cpp_options = list(), force_recompile = FALSE)
}
\arguments{
\item{stan_file}{The program's file. The executable is written beside it, with \code{_offgrad} added to its name.}
\item{include_paths}{Where else to look for included files, after the program's directory.}
\item{user_header}{C++ of your own, for functions that have no body.}
\item{stanc_options, cpp_options, force_recompile}{As for \code{cmdstanr::cmdstan_model}.}
}
\value{
A \code{CmdStanModel}. Its \code{$sample()} has one more argument, \code{one_process}. That is \code{TRUE} by default
where a GPU works, since processes would take turns at the card, unless another argument needs processes. The option \code{offgrad.one_process} changes the
default. All chains then run at once, and the fit is that of \code{cmdstanr::as_cmdstan_fit}.
}
\examples{
\dontrun{
fit <- offgrad_model("model.stan")$sample(data = "data.json")
}
}
